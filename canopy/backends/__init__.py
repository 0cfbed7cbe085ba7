"""From the IR to code that can be called, and the buffers that it works on."""

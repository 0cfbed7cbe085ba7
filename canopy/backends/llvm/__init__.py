"""The IR's operations as LLVM vector instructions, and those as machine code."""

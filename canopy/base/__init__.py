"""What every layer may use: errors, files, interrupts, progress, text, and unknown values."""

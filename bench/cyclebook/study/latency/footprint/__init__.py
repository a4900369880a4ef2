"""A program's flash and stack. Its constants and routines are counted; its C is predicted, function by function."""

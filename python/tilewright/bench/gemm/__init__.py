"""The emulated FP64 product: its rate and error against the number of INT8 products."""

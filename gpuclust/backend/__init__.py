"""Where the arithmetic runs: the primitives, and their portable, CPU and CUDA forms."""

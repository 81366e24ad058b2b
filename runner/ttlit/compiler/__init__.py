"""From IR to a kernel. Only the modules under `inside` import Triton, and only in a worker."""

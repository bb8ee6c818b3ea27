"""Two queues work side by side, and the last product waits for both."""

import numpy as np

import matloom

a = np.array([[1.0, 2], [3, 4]])
first, second = matloom.Queue("cpu"), matloom.Queue("cpu")
square, squared = first.matmul(a, a)
gram, _ = second.matmul(a, a.T)
c, last = second.matmul(square, gram, alpha=2, depends=[squared])
last.wait()
print("trace:", c.trace())

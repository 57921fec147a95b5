"""Reads what a program printed when it failed."""

import re

_NO_DRIVER = re.compile(
    r"lib(cuda|nvidia-\w+|nvcuvid)\.so|Found no NVIDIA driver|CUDA driver version is insufficient"
    r"|cudaError(InsufficientDriver|NoDevice)|CUDA_ERROR_NO_DEVICE|no CUDA-capable device|No CUDA GPUs are available"
    r"|NVMLError_LibraryNotFound|CUDA driver library cannot be found|\b0 active drivers"
)
_ERROR = re.compile(r"^(?:\w+\.)*\w*(?:Error|Exception)\w*(?::|$)", re.MULTILINE)


def last_error(output: str) -> str:
    """Return the last exception and what follows it, or all of the output if it shows none."""
    starts = [found.start() for found in _ERROR.finditer(output)]
    return output[starts[-1] :] if starts else output


def lacks_the_driver(output: str) -> bool:
    """Frameworks also warn of a missing driver and go on, so only the error itself counts."""
    return bool(_NO_DRIVER.search(last_error(output)))

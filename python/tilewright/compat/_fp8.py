"""The peers take FP8 on GPUs, so their users are told that it is the format that is missing."""


def refuse_fp8(function: str, **arrays: object) -> None:
    for name, array in arrays.items():
        dtype = str(getattr(array, "dtype", ""))
        if "float8" in dtype:
            raise TypeError(
                f"{function}: FP8 is not supported: {name} must be float32, bfloat16 or float16, "
                f"got {dtype}"
            )

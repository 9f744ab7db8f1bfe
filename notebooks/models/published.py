"""Fetching a model's files from the Hugging Face Hub. They are kept in its cache, so later runs need no network."""


class UnavailableError(Exception):
    """The file is not in the cache, and could not be downloaded."""


def fetch(repository, filename="model.safetensors"):
    """The path of one file of a repository."""
    try:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
    except ImportError:
        raise UnavailableError("huggingface_hub is not installed: pip install huggingface_hub") from None
    if isinstance(cached := try_to_load_from_cache(repository, filename), str):
        return cached
    try:
        return hf_hub_download(repository, filename)
    except Exception as error:  # The Hub's client passes on the errors of whichever HTTP library it uses.
        raise UnavailableError(
            f"{filename} of {repository} could not be downloaded ({type(error).__name__})"
        ) from error

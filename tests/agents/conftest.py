from fixtures import tandem

__all__ = ["tandem"]

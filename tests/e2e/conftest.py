from fixtures import hub_model, shared, tandem

__all__ = ["hub_model", "shared", "tandem"]

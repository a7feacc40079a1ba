"""Asks tests/match_schema about schemas, and has the jsonschema package judge its texts."""

import json
import subprocess
from decimal import Decimal

import jsonschema
import referencing


def ask(tandem, schemas, texts=None, draws=0, strict=True):
    """Returns one answer for each schema. `texts` has a list for each."""
    texts = texts or [[]] * len(schemas)
    lines = [
        json.dumps({"schema": schema, "strict": strict, "texts": own, "draws": draws})
        for schema, own in zip(schemas, texts, strict=True)
    ]
    tool = tandem.path.parents[1] / "tests/match_schema"
    output = subprocess.check_output([tool], input="\n".join(lines).encode())
    return [json.loads(line) for line in output.splitlines()]


def _multiple_in_decimal(validator, step, instance, _schema):
    """The package divides floats, and so denies that 0.07 is a multiple of 0.01."""
    if validator.is_type(instance, "number"):
        numerator, denominator = Decimal(str(instance)).as_integer_ratio()
        step_numerator, step_denominator = Decimal(str(step)).as_integer_ratio()
        if numerator * step_denominator % (denominator * step_numerator):
            yield jsonschema.ValidationError(f"{instance} is not a multiple of {step}")


def judge(schema):
    """Returns a validator of the schema's own draft, which checks formats."""
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    exact = jsonschema.validators.extend(kind, {"multipleOf": _multiple_in_decimal})
    # An empty registry keeps it from fetching a remote $ref.
    return exact(schema, format_checker=kind.FORMAT_CHECKER, registry=referencing.Registry())

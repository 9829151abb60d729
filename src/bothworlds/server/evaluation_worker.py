"""The script that evaluates an upload: python evaluation_worker.py FILE < query.json"""

import base64
import io
import json
import os
import sys
from pathlib import Path
from typing import Any, get_type_hints

import psutil
from pydantic import ValidationError, create_model
from pydantic_core import to_json

from bothworlds.schemas import StrictModel, format_validation_error

INVALID_INPUT_EXIT_CODE = 65
LIST_KEYWORDS = ("arms", "bounds", "context", "exclude")


def parse_keywords(query: dict[str, list[str]]) -> dict[str, Any]:
    """Convert query parameters to the types in the signature of `evaluate`."""
    from bothworlds.evaluation.evaluate import evaluate
    from bothworlds.tables import ReadOptions

    types = get_type_hints(evaluate) | get_type_hints(ReadOptions) | {"arms": list[str]}
    del types["log"], types["options"], types["return"]
    fields: dict[str, Any] = {name: (field_type, None) for name, field_type in types.items()}
    model = create_model("Keywords", __base__=StrictModel, **fields)
    values = {name: items if name in LIST_KEYWORDS else items[-1] for name, items in query.items()}
    try:
        return model.model_validate(values).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise ValueError(format_validation_error(error)) from None


def evaluate_file(filename: str, keywords: dict[str, Any]) -> dict[str, Any]:
    from bothworlds.evaluation.evaluate import evaluate

    result, image = evaluate(filename, **keywords), io.BytesIO()
    result.plot().savefig(image, format="png", dpi=150)
    plot = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
    return {"report": str(result), "result": result.to_dict(), "plot": plot}


if __name__ == "__main__":
    psutil.Process().nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 10))
    os.environ["MPLBACKEND"] = "Agg"
    path = Path(sys.argv[1])
    os.chdir(path.parent)  # so that reports and errors name the file without its directory
    try:
        content = evaluate_file(path.name, parse_keywords(json.load(sys.stdin.buffer)))
    except ValueError as error:
        json.dump(str(error), sys.stdout)
        sys.exit(INVALID_INPUT_EXIT_CODE)
    sys.stdout.buffer.write(to_json(content, inf_nan_mode="null"))

"""Runs R, with JSON in and out."""

import json
import subprocess

# `input` keeps JSON's nesting, but an array of scalars is a vector, with NA for null.
_WRAPPER = """
input <- jsonlite::fromJSON(file("stdin"), simplifyDataFrame = FALSE, simplifyMatrix = FALSE)
output <- local({%s})
cat(jsonlite::toJSON(output, digits = I(17), auto_unbox = TRUE, na = "null", null = "null"))
"""


def run_r(script, data, folder):
    """The value of the script's last expression. It finds `data` as `input`."""
    path = folder / "script.R"
    path.write_text(_WRAPPER % f"\n{script}\n")
    text = json.dumps(data, default=lambda array: array.tolist())
    command = ["Rscript", "--vanilla", path]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)

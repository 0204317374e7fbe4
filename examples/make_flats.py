"""Writes the prices of forty made-up flats: as `flats.csv`, and as a fit request, `flats.json`."""

import json
from pathlib import Path

import numpy as np

rng = np.random.default_rng(0)
area = rng.integers(30, 120, 40)
age = rng.integers(0, 80, 40)
city = rng.choice(["Bergen", "Oslo", "Tromsø"], 40)
price = 90 + 4.2 * area - 0.8 * age + 75 * (city == "Oslo") + rng.normal(0, 20, 40)

names = ["area", "age", "city", "price"]
rows = list(zip(area.tolist(), age.tolist(), city.tolist(), map(round, price), strict=True))
records = ",\n".join(
    "    " + json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False) for row in rows
)
request = f"""{{
  "model": {{"type": "ols"}},
  "formula": "price ~ area + age + city",
  "name": "flats",
  "records": [
{records}
  ]
}}
"""
table = "".join(",".join(map(str, row)) + "\n" for row in [names, *rows])
Path(__file__).with_name("flats.json").write_text(request, "utf-8")
Path(__file__).with_name("flats.csv").write_text(table, "utf-8")

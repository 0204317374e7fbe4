"""Prints `flats.json`: a request to fit the prices of forty made-up flats."""

import json

import numpy as np

rng = np.random.default_rng(0)
area = rng.integers(30, 120, 40)
age = rng.integers(0, 80, 40)
city = rng.choice(["Bergen", "Oslo", "Tromsø"], 40)
price = 90 + 4.2 * area - 0.8 * age + 75 * (city == "Oslo") + rng.normal(0, 20, 40)

records = ",\n".join(
    "    " + json.dumps({"area": a, "age": b, "city": c, "price": round(p)}, ensure_ascii=False)
    for a, b, c, p in zip(area.tolist(), age.tolist(), city.tolist(), price.tolist(), strict=True)
)
print(f"""{{
  "model": {{"type": "ols"}},
  "formula": "price ~ area + age + city",
  "name": "flats",
  "records": [
{records}
  ]
}}""")

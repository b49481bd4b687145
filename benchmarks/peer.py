"""Print langchange's usages per second. benchmarks.embedding runs this in langchange's own environment."""

import json
import sys
import time

from languagechange.models.representation.contextualized import BERT
from languagechange.usages import TargetUsage

model_directory, device, rows = json.load(sys.stdin)
usages = [TargetUsage(text, [start, end]) for text, start, end in rows]
model = BERT(model_directory, device=device)
model.encode(usages[:2])
start_time = time.perf_counter()
model.encode(usages)
print(len(usages) / (time.perf_counter() - start_time))

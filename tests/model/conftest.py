import pytest

from kinfold.model import bundled

MODULES = {
    "body": """argument weight [kg]
argument scale = 1
source "A handbook"
note "Volumes are assumed."
use densities
table _shares
  organ share
  heart 0.005
  liver 0.025
end
_size = {weight} * {scale}^2
for _shares
  _mass_{organ} = {share} * _size
  v_{organ} [mL] = _mass_{organ} / density_{organ}
end
""",
    "densities": """table tissues
  tissue density
  heart  1.03
  liver  1.04
end
for tissues
  density_{tissue} = {density} [kg/L]
end
""",
    "depot": """argument name
argument into
argument start = 2
param k_{name} = {start} [1/h] > 0
state {name} [mg]
_rate = k_{name} * {name}
flow {name} -> {into} : _rate
""",
    "endless": "argument x\nuse endless(x={x} + {x})\n",
}


@pytest.fixture
def modules(tmp_path, monkeypatch):
    for name, text in MODULES.items():
        (tmp_path / f"{name}.kin").write_text(text)
    monkeypatch.setattr(bundled, "FOLDER", tmp_path)

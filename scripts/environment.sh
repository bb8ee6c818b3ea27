# Sourced by the other scripts. Enters the repository and its .venv, which it fills with CMake, Ninja
# and what pyproject.toml lists for building, running and testing. matloom itself is not installed.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
[[ -x .venv/bin/pip ]] || "${PYTHON:-python3}" -m venv .venv
source .venv/bin/activate

python - >.venv/requirements.txt <<'END'
import tomllib

with open("pyproject.toml", "rb") as file:
    config = tomllib.load(file)
project = config["project"]
test = project["optional-dependencies"]["test"]
print(*config["build-system"]["requires"], *project["dependencies"], *test, sep="\n")
END
pip install --quiet 'cmake>=3.25' ninja --requirement .venv/requirements.txt

cores=$(nproc)

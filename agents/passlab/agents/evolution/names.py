"""The names of evosax's distribution-based strategies, listed so that a config can be read without importing JAX."""

from passlab.errors import unknown

DEFAULT_STRATEGY = "LM_MA_ES"
UNMENDED = "_unmended"
"""After the default strategy's name, this asks for evosax's class as it ships."""
STRATEGIES = tuple(
    """
    ARS ASEBO CMAAnchoredLES CMA_ES CR_FM_NES DES ESMC EvoTF_ES GradientlessDescent GuidedES HillClimbing iAMaLGaM_Full
    iAMaLGaM_Univariate LES LM_MA_ES MA_ES NoiseReuseES Open_ES PersistentES PGPE RandomSearch Rm_ES Sep_CMA_ES
    SimulatedAnnealing SimpleES SNES SV_CMA_ES SV_Open_ES xNES
    """.split()  # noqa: SIM905
)
_CLASS_NAMES = {"DiscoveredES": "DES", "LearnedES": "LES"}


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def find_strategy(name: str) -> str:
    """A strategy's name as evosax lists it, whatever its case and hyphens. Raises InputError for an unknown one."""
    listed = {each: each for each in (*STRATEGIES, DEFAULT_STRATEGY + UNMENDED)} | _CLASS_NAMES
    for spelling, strategy in listed.items():
        if _plain(spelling) == _plain(name):
            return strategy
    raise unknown("strategy", name, STRATEGIES)

"""Samples complete episodes without favouring short ones."""

from typing import Any

from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner


class WholeEpisodeRunner(SingleAgentEnvRunner):
    """Holds each episode back until it ends.

    RLlib's own `complete_episodes` keeps the first few to end and throws the rest away, so a policy would never
    learn what its long episodes earn.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._unfinished: dict[str, Any] = {}

    def sample(self, **kwargs: Any) -> list[Any]:
        finished: list[Any] = []
        while not finished:
            for piece in super().sample(**kwargs):
                if (episode := self._unfinished.pop(piece.id_, piece)) is not piece:
                    episode.concat_episode(piece)
                if episode.is_done:
                    finished.append(episode.to_numpy())
                else:
                    # A copy, since RLlib's metrics still hold the piece.
                    self._unfinished[piece.id_] = piece[:] if episode is piece else episode
        return finished

"""The settings of all the built-in strategies, which every command reads."""

from strategies.clustered.settings import ClusteredSettings
from strategies.kmeans.settings import KMeansSettings
from strategies.replicate.settings import ReplicateSettings
from strategies.tracker.settings import TrackerSettings


class BuiltInSettings(ClusteredSettings, KMeansSettings, ReplicateSettings, TrackerSettings):
    """A setting of one name is shared by all that have it."""

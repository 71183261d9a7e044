"""From a model or a diagnosis to the settings that mend it, and from those to words."""

"""The sizes past which input is refused. `docs/formats.md` lists them for users."""

MAX_IMAGE_SIDE = 512
MAX_CHANNELS = 4
MAX_VIEW_BITS = 1 << 24
MAX_CLASSES = 65_536
MAX_CLAUSES = 1 << 26  # in one specialist
MAX_CLASS_SUM = 1 << 62
MAX_FRAME_SIDE = 4096
MAX_FRAME_BLOCK = 64
MAX_FEATURES = 65_536

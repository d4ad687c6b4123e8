from .existing import pretrained as pretrained
from .training_size import scale as scale
from .vocab_size import size as size

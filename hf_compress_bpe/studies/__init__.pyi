from .existing.study import pretrained as pretrained
from .training_size.study import scale as scale
from .vocab_size.study import size as size

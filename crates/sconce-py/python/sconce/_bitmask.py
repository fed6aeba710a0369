"""Bitmasks: token i of a row is bit i % 32 of its word i // 32, as in XGrammar and llguidance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native


def allocate_bitmask(rows: int, vocabulary: _native.Vocabulary) -> NDArray[np.int32]:
    """A bitmask that allows every token."""
    return np.full((rows, vocabulary.mask_words), -1, np.int32)


def apply_masks(logits: Any, bitmask: Any) -> None:
    """Sets the logits of the tokens that a row does not allow, and of those beyond it, to minus infinity, in place.

    `logits` is a NumPy array, or a torch tensor on any device.
    """
    is_tensor = hasattr(logits, "masked_fill_")
    if is_tensor and (logits.requires_grad or not (logits.is_cpu and logits.is_contiguous())):
        _apply_with_torch(logits, bitmask)
    else:
        _native.apply_masks(logits, bitmask)


def _apply_with_torch(logits: Any, bitmask: Any) -> None:
    """The mask goes to the device packed, and is unpacked there."""
    import torch

    words = torch.as_tensor(bitmask, device=logits.device)
    if words.dtype != torch.int32:
        raise TypeError(f"the bitmask must be of int32, not {words.dtype}")
    logits, words = torch.atleast_2d(logits, words)
    if logits.dim() != 2 or logits.shape[:-1] != words.shape[:-1]:
        raise ValueError(f"logits of the shape {tuple(logits.shape)} do not fit a bitmask of {tuple(words.shape)}")
    bits = 1 << torch.arange(8, dtype=torch.uint8, device=logits.device)
    blocked = ((words.view(torch.uint8)[:, :, None] & bits) == 0).flatten(1)[:, : logits.shape[1]]
    logits[:, : blocked.shape[1]].masked_fill_(blocked, -torch.inf)
    logits[:, blocked.shape[1] :] = -torch.inf

"""Which candidates are taken: an individual's first, and then the first after each exit."""

import torch
from torch import Tensor

from backtest.engines.torch.tensors import pad, pick
from backtest.engines.torch.trades import Trades


def chain(who: Tensor, candidates: Trades, size: int, bars: int) -> tuple[Tensor, Tensor]:
    """The places of those taken, a row for each individual, and a mask that is false on padding.

    There must be at least one candidate.
    """
    none = len(who)
    keys, order = (who * bars + candidates.entry_bar).sort(stable=True)
    owners = pad(pick(who, order), 0, 1, -1)

    def first_entry(individuals: Tensor, earliest: Tensor | int) -> Tensor:
        found = torch.searchsorted(keys, individuals * bars + earliest)
        return found.masked_fill_(pick(owners, found) != individuals, none)

    free = candidates.last_held  # the next signal can come here
    if candidates.cooldown is not None:
        free = free + candidates.cooldown
    jump = pad(first_entry(owners[:-1], pick(free, order) + 1), 0, 1, none)
    individuals = torch.arange(size + 1, device=who.device)
    path = first_entry(individuals[:-1], 0)[:, None]
    # No path is longer than its individual's candidates, so the host need not ask after each round.
    most = int(torch.searchsorted(keys, individuals * bars).diff().max())
    # `jump` leads as many trades ahead as the paths are long, so each round doubles them.
    while (missing := most - path.shape[1]) > 0:
        if path.shape[1] > 1:
            jump = pick(jump, jump)
        path = torch.cat([path, pick(jump, path[:, :missing])], dim=1)
    path = path[:, : int((path != none).sum(1).max())]
    return pick(order, path.clamp(max=none - 1)), path != none

"""Chooses inputs that exercise the regions, and records which regions they leave idle."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from time import monotonic
from typing import Any

from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime.session import Feeds
from ascend_onnx.graph.verify.regions import Region, Site
from ascend_onnx.graph.verify.samples import Observer, Sample, is_exercised
from ascend_onnx.graph.verify.scopes import Values
from ascend_onnx.graph.verify.variations import Variations

_SEARCH_SECONDS = 10  # after this long, no further variation is tried


def _exercised_by(samples: Sequence[Sample]) -> set[Region]:
    return {region for site, values in samples for region in site.regions if is_exercised(region, values)}


def rewrites_in(regions: Collection[Region], rewrites: Collection[str]) -> list[str]:
    """What a user calls these regions: the rewrites in them, or else the nodes that give their results."""
    named = ([node for node in region.nodes if node in rewrites] or region.nodes[-1:] for region in regions)
    return list(dict.fromkeys(name for names in named for name in names))


class Coverage:
    """The values that reach each site in the original, on the `feeds` and on the variations that add something."""

    def __init__(
        self, main: Site, open_part: Callable[[StoredModel], Any], feeds: Sequence[Feeds], variations: Variations
    ) -> None:
        self.regions = main.all_regions()
        self.samples: dict[Site, list[Values]] = defaultdict(list)
        self.exercised: set[Region] = set()
        self.added_feeds: list[Feeds] = []
        observer = Observer(main, open_part)
        for each in feeds:
            self._keep(observer.samples(each))
        if self.regions:
            self._search(observer, feeds[0], variations)

    def _keep(self, samples: Sequence[Sample]) -> None:
        self.exercised |= _exercised_by(samples)
        for site, values in samples:
            self.samples[site].append(values)

    def _search(self, observer: Observer, first: Feeds, variations: Variations) -> None:
        wanted = {region for region in self.regions if not region.is_random}
        unreached, deadline = variations.unreached([first]), monotonic() + _SEARCH_SECONDS
        if wanted <= self.exercised and not unreached:
            return
        for feeds in variations:
            samples, left = observer.samples(feeds), variations.unreached([first, *self.added_feeds, feeds])
            if samples and (left < unreached or not _exercised_by(samples) <= self.exercised):
                self._keep(samples)
                self.added_feeds.append(feeds)
                unreached = left
            if (wanted <= self.exercised and not unreached) or monotonic() > deadline:
                return

    def unexercised(self, rewrites: Collection[str]) -> list[str]:
        idle = [region for region in self.regions if region not in self.exercised]
        # A rewrite may lie in several regions. One that gives only a shape shows little of it.
        shown = {node for region in self.exercised if region.varies for node in region.nodes if node in rewrites}
        return [name for name in rewrites_in(idle, rewrites) if name not in shown]

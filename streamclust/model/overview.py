"""A model in a sentence, and as the JSON object that the commands print."""

from typing import Any

from streamclust.core.clustering import Clustering
from streamclust.messages.notation import number, share
from streamclust.messages.wording import counted
from streamclust.model.state import State
from streamclust.model.wild_values import wild_values


def headline(state: State) -> str:
    counts, n_entries = state.counts, state.summary.size
    others = {"filtered out": counts.rows_filtered, "skipped": counts.rows_skipped}
    listed = ", ".join(f"{count:,} {what}" for what, count in others.items() if count)
    skipped = f" ({listed})" if listed else ""
    columns = counted(len(state.layout.own_names), "column")
    sentences = [
        f"{counted(state.clustering.n_clusters, 'cluster')} by {state.options.method} from "
        f"{counted(counts.rows_used, 'row')}{skipped}, {columns} and "
        f"{n_entries:,} {'entry' if n_entries == 1 else 'entries'}."
    ]
    if state.noise_weight:
        sentences.append(f"Noise: {share(state.noise_weight / state.weight)}.")
    return " ".join([*sentences, _cost_sentence(state.clustering)])


def weight_name(state: State) -> str:
    """What a cluster's weight is to its user."""
    return "rows" if state.options.weight is None and state.options.half_life is None else "weight"


def overview(state: State, scans: int) -> dict[str, Any]:
    counts, clustering, options = state.counts, state.clustering, state.options
    return {
        "rows_read": counts.rows_read,
        "rows_used": counts.rows_used,
        "rows_skipped": counts.rows_skipped,
        "rows_filtered": counts.rows_filtered,
        "where": options.where,
        "missing": counts.missing,
        "wild_values": wild_values(state),
        "scans": scans,
        "columns": state.layout.own_names,
        "transforms": [{"column": own.column, "kind": own.kind} for own in state.layout.transforms],
        "scale": options.scale,
        "metric": options.metric,
        "n_entries": state.summary.size,
        "threshold": state.learned.tree.threshold,
        "method": options.method,
        "cost": clustering.cost,
        "cost_is_estimate": clustering.cost_is_estimate,
        **({} if clustering.bic is None else {"bic": clustering.bic}),
        "noise": {
            "weight": state.noise_weight,
            "n_entries": int((clustering.entry_labels < 0).sum()),
        },
        "notes": list(map(str, state.notes)),
        "warnings": list(map(str, state.warnings)),
        "clusters": _clusters(state),
        **({"k_choice": state.choice.to_dict()} if state.choice else {}),
    }


def _cost_sentence(clustering: Clustering) -> str:
    text = f"Cost: {number(clustering.cost, 7)}"
    if clustering.cost_power == 1 and clustering.bic is None:
        text += f", a mean distance of {number(clustering.cost / clustering.weights.sum())}"
    return text + (" (an estimate)." if clustering.cost_is_estimate else ".")


def _clusters(state: State) -> list[dict[str, Any]]:
    clustering = state.clustering
    ids, weights = state.identified.ids.tolist(), clustering.weights.tolist()
    names = state.identified.names
    centers = state.encoder.decode(clustering.centers).tolist()
    clusters = [
        {"id": id_, "name": names.get(id_), "weight": weight, "center": center}
        for id_, weight, center in zip(ids, weights, centers, strict=True)
    ]
    if clustering.medoid_rows is not None:
        for cluster, row in zip(clusters, clustering.medoid_rows.tolist(), strict=True):
            cluster["row"] = row
            if row in state.medoid_values:
                cluster["keep"] = state.medoid_values[row]
    return clusters

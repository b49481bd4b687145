import numpy as np
from simulation import SimulatedWord

from stream_lscd.clustering.app import STEP_USAGES, IncrementalClustering
from stream_lscd.domain.thresholds import PLAIN_HEAD_THRESHOLDS
from stream_lscd.domain.word_state import TRIMMED, Cluster, Sample, WordState, remap_labels
from stream_lscd.storage.serialization import pack_record


def test_remap_labels_does_not_chain_mappings():
    assert remap_labels(np.array([0, 0, 1, 1]), {0: 1, 1: 0}).tolist() == [1, 1, 0, 0]


def create_two_cluster_state(**fields):
    clusters = [Cluster(id, 2 * np.eye(2, dtype=np.float32)[id], 2, sense=id, **fields) for id in (0, 1)]
    return WordState(clusters, next_cluster_id=2, reference=Sample(["0"], 4, np.array([0, 0, 1, 1])))


def test_existing_members_follow_their_cluster_mean():
    state = create_two_cluster_state()
    clustering = IncrementalClustering(state, np.array([[0, 1], [1, 0]], np.float32))
    clustering.apply_labels(np.array([1, 0, 0, 1]), None)
    # The partition 1,1,0,0,0,1, under the clusters' stable ids.
    assert [*state.reference.labels, *clustering.labels] == [0, 0, 1, 1, 1, 0]
    assert [cluster.count for cluster in state.clusters] == [3, 3]


def test_thresholds_prevent_merges_across_senses():
    for thresholds, expected in [(None, [0, 0, 0, 0, 0]), (PLAIN_HEAD_THRESHOLDS, [0, 0, 1, 1, 1])]:
        state = create_two_cluster_state(is_confirmed=True)
        clustering = IncrementalClustering(state, np.array([[0, 1]], np.float32))
        clustering.apply_labels(np.array([0, 0, 0]), thresholds)
        assert [*state.reference.labels, *clustering.labels] == expected


def test_distant_usages_do_not_join_a_cluster_that_shares_their_exemplar():
    word = SimulatedWord()
    word.directions[1] = 0.7 * (word.directions[0] + word.directions[1])
    word.close_period(40)
    word.close_period(0, 40)
    assert word.get_sense_ids(1) == {1}


def test_sense_ids_are_stable_and_state_size_is_bounded():
    word = SimulatedWord()
    for _ in range(30):
        word.close_period(20, 10)
    initial_ids, initial_size = (word.get_sense_ids(0), word.get_sense_ids(1)), len(pack_record(word.state))
    for index in range(120):
        word.close_period(*((1, 1) if index % 7 == 3 else (20, 10)))
        assert (word.get_sense_ids(0), word.get_sense_ids(1)) == initial_ids == ({0}, {1})
    assert len(pack_record(word.state)) < 1.1 * initial_size


def test_new_sense_gets_new_id_and_increases_scores():
    word = SimulatedWord()
    word.close_period(30)
    unchanged, changed = word.close_period(30), word.close_period(15, 15)
    assert word.get_sense_ids(1) == {1}
    assert unchanged["sense_jsd"] == 0
    assert changed["sense_jsd"] > 0.3
    assert changed["pdis"] > unchanged["pdis"]


def test_pruned_sense_reappears_under_its_id():
    word = SimulatedWord()
    word.close_period(20, 20)
    [sense_id] = word.get_sense_ids(1)
    dormant_ids = []
    for _ in range(3):
        word.close_period(40)
        dormant_ids.append([sense.id for sense in word.state.senses if sense.is_dormant])
    assert dormant_ids == [[], [], [sense_id]]
    assert len(word.state.clusters) == 1
    word.close_period(20, 20, 20)
    assert (word.get_sense_ids(1), word.get_sense_ids(2)) == ({sense_id}, {2})


def test_small_periods_do_not_prune_a_rare_sense():
    word = SimulatedWord()
    word.close_period(36, 4)
    word.close_period(10)
    for _ in range(20):
        word.close_period(1)
    assert [sense.is_dormant for sense in word.state.senses] == [False, False]


def test_max_idle_none_disables_pruning():
    word = SimulatedWord(max_idle=None)
    for counts in [(20, 20), *[(40,)] * 6]:
        word.close_period(*counts)
    assert len(word.state.clusters) == 2


def test_trim_keeps_new_cluster_that_is_large_in_its_period():
    word = SimulatedWord(trim=0.05)
    for _ in range(10):
        word.close_period(50)
    word.close_period(40, 9, 1)
    assert (word.result.labels == TRIMMED).tolist() == (word.true_senses == 2).tolist()


def test_widid_preset_trims_relative_to_whole_history():
    word = SimulatedWord(trim=0.05, preset="widid")
    for _ in range(10):
        word.close_period(50)
    word.close_period(40, 9)
    assert (word.result.labels == TRIMMED).tolist() == (word.true_senses == 1).tolist()


def test_small_periods_are_pooled_without_overlap():
    word = SimulatedWord()
    rows = [word.close_period(n) for n in (4, 7, 0, 3, 8, 2, 12)]
    assert [row["status"] for row in rows] == ["too_few", "first", "too_few", "too_few", "pooled", "too_few", "ok"]
    assert [row["previous"] for row in rows] == [None, None, *["2001"] * 3, "2004", "2004"]
    assert rows[4]["pooled_from"] == "2003"
    assert [row.get("jsd") is not None for row in rows] == [False] * 4 + [True, False, True]


def test_large_sample_is_clustered_in_steps():
    word = SimulatedWord()
    word.close_period(STEP_USAGES + 100, 300)
    assert len(word.result.labels) == sum(cluster.count for cluster in word.state.clusters) == STEP_USAGES + 400
    assert (word.get_sense_ids(0), word.get_sense_ids(1)) == ({0}, {1})

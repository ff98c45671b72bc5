"""Size, for Blend and Ranker

The reviews are those of the section above. One process reads them, fits Blend with its defaults on
every row, recommends to a thousand users and saves the model. The Ranker is fitted beside the rest
of Blend in the smaller set, and after it in the larger. A Ranker alone needs less than this peak.
"""

from test_size import generated  # noqa: F401 (a fixture)
from workloads import THREADS, peak_and_output

JOB = """
import os, time
from fastrev.models.blend import model as blend

def timed_ranker(*arguments, learn=blend.learn_ranker, **options):
    started = time.perf_counter()
    weights = learn(*arguments, **options)
    print(time.perf_counter() - started)
    return weights

blend.learn_ranker = timed_ranker
model = fr.Blend(n_threads={threads}).fit(fr.read({path!r}))
model.recommend(model.user_ids_[:1000])
model.save({path!r} + ".fastrev")
print(model.history_[0].seconds, model.fitted_.weights.encoder.width)
os.remove({path!r} + ".fastrev")
"""


def test_fit(report, generated):  # noqa: F811
    path, rows = generated
    peak, output = peak_and_output(JOB.format(path=str(path), threads=THREADS))
    ranker_seconds, seconds, width = map(float, output.split())
    report(
        f"Read + Blend with its Ranker + save, {rows:,} reviews",
        f"{peak:.2f} GB peak; the fit takes {seconds:.0f} s, and the Ranker within it "
        f"{ranker_seconds:.0f} s; text vectors of {width:.0f} numbers",
    )

import jax
import model

import shardcheck


def test_weights_stay_where_they_are(shardcheck_golden):
    report = shardcheck.analyze(jax.jit(model.predict), *model.arguments())
    report.expect_no_collectives(kind="all_gather")
    report.expect(argument="*.down.weight", sharding=jax.P(None, "model"))
    shardcheck_golden(report)

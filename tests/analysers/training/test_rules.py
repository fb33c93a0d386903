"""Curves that look alarming and are not, beside those that are."""

import numpy as np
import pytest

from samples import training as t

STEPS = 100
NOISE = np.random.default_rng(0).normal(0, 0.02, STEPS)
FALLS = np.linspace(3, 0.5, STEPS) + NOISE
RISES = np.linspace(0.2, 4, STEPS) + NOISE
FLAT = 1 + NOISE
COLLAPSES = np.append(RISES[::2], RISES[::-2])


@pytest.fixture
def findings(tmp_path, open_run):
    def findings(curves):
        t.write(t.tb_path(tmp_path), *(t.curve(enumerate(values), tag, t.tb_scalar) for tag, values in curves.items()))
        return open_run(tmp_path).analyse("findings").items

    return findings


def broken(values, steps, value=np.nan):
    values = values.copy()
    values[steps] = value
    return values


@pytest.mark.parametrize(
    ("reward", "rising"),
    [
        ("rollout/ep_rew_mean", "train/entropy_loss train/value_loss train/loss train/policy_gradient_loss"),
        ("eval/mean_reward", "train/actor_loss train/critic_loss train/ent_coef_loss"),
        ("charts/episodic_return", "losses/approx_kl losses/explained_variance losses/qf1_loss losses/td_loss"),
        ("ray/tune/env_runners/episode_return_mean", "learner/default_policy/vf_loss learner/total_loss"),
        ("train/reward", "train/loss"),
        ("train/objective/scores", "train/loss/policy_avg train/loss/value_avg"),
        ("critic/rewards/mean", "actor/pg_loss actor/kl_loss critic/vf_loss"),
        ("Train/mean_reward", "Loss/surrogate Loss/value_function Loss/learning_rate"),
        ("accuracy", "train/entropy_loss actor/pg_loss PolicyLoss g_loss Loss/D discriminator_loss loss-scale"),
    ],
)
def test_losses_that_rise_by_design_do_not_diverge(findings, reward, rising):
    assert findings({reward: RISES} | dict.fromkeys(rising.split(), RISES)) == []


def test_a_total_loss_may_rise_while_the_reward_stays(findings):
    assert findings({"train/reward": FLAT, "train/reward_std": FALLS, "train/loss": RISES}) == []


@pytest.mark.parametrize(
    ("tag", "others"),
    [
        ("train/value_loss", {"rollout/ep_rew_mean": COLLAPSES, "train/entropy_loss": RISES * 9}),
        ("losses/qf1_loss", {"charts/episodic_return": FLAT}),
        ("train/loss", {"train/reward": COLLAPSES}),
        ("train/value_loss", {"train/entropy_loss": RISES}),
        ("train/loss", {"train/rewards/chosen": RISES, "train/rewards/margins": RISES}),
        ("train/cross_entropy_loss", {}),
        ("train/kl_loss", {}),
        ("lm loss validation", {}),
        ("Train/Samples/train_loss", {}),
        ("valLoss", {}),
    ],
)
def test_other_losses_still_diverge(findings, tag, others):
    (finding,) = findings({tag: RISES} | others)
    assert (finding.code, finding.evidence["tag"]) == ("loss_diverges", tag)


@pytest.mark.parametrize("tag", ["train/grad_norm", "grad-norm", "grad_2.0_norm_total", "train_inner/gnorm"])
@pytest.mark.parametrize("skipped", [[0, 1], [*range(16), 70], [30, 60, 99]])
def test_skipped_steps_are_no_reason_to_resume(findings, tag, skipped):
    (finding,) = findings({"loss": FALLS, tag: broken(FLAT, skipped, np.inf)})
    assert (finding.severity, finding.evidence["points_count"]) == ("info", len(skipped))
    assert "loss scaler" in finding.message
    assert "resume" not in finding.advice


@pytest.mark.parametrize(
    ("loss", "norm", "severity", "tag", "step", "resumes"),
    [
        pytest.param([], slice(5, None, 4), "warning", "grad_norm", 5, False, id="too-many-skips"),
        pytest.param([40], [0, 40], "warning", "loss", 40, False, id="loss-recovers"),
        pytest.param(slice(80, None), [0, 1], "error", "loss", 80, True, id="skips-then-lost"),
        pytest.param([99], [0, 98, 99], "error", "grad_norm", 98, True, id="gradient-goes-first"),
        pytest.param([], [3, *range(90, 100)], "warning", "grad_norm", 90, True, id="logged-loss-is-filtered"),
    ],
)
def test_the_step_that_is_named_is_the_one_that_matters(findings, loss, norm, severity, tag, step, resumes):
    (finding,) = findings({"loss": broken(FALLS, loss), "grad_norm": broken(FLAT, norm)})
    assert (finding.severity, finding.evidence["tag"], finding.evidence["step"]) == (severity, tag, step)
    assert ("resume from before" in finding.advice) == resumes


@pytest.mark.parametrize(("steps", "severity"), [([0, 1], "info"), (slice(50, None), "warning")])
def test_a_metric_that_is_not_finite_beside_a_sound_loss_is_no_reason_to_resume(findings, steps, severity):
    (finding,) = findings({"loss": FALLS, "eval/f1": broken(FLAT, steps)})
    assert (finding.severity, "resume" in finding.advice) == (severity, False)

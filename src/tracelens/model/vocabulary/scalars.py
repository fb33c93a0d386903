"""What the tag of a logged scalar means."""

import re

from tracelens.model.vocabulary.patterns import Names


class Tags(Names):
    """Rows see a tag as words between underscores: `Train/ValueLoss` is `_train_value_loss_`."""

    def __call__(self, name: str) -> bool:
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
        return super().__call__(f"_{'_'.join(words).lower()}_")


is_loss = Tags(r"loss_(?!scal|weight|coef)", "losses_", "cross_?entropy")
is_gradient = Tags("_grads?_", "_gradients?_(?!loss|penalty)", "_g(rad)?norm_", "_(total|global)_norm_")

_POLICY = "(policy(_gradient)?|actor|pg|pi|surrogate|ppo|grpo)"
# What a policy maximises. It is measured against a moving target, so its level says nothing of progress.
is_policy_objective = Tags(
    f"_{_POLICY}_loss_",  # Stable-Baselines3, CleanRL, RLlib, verl, OpenRLHF
    f"_loss(es)?_{_POLICY}_",  # TRL, rsl_rl, Tianshou
    "(?<!_cross)_ent(ropy)?(_coef)?_loss_",
    "_loss(es)?_ent(ropy)?_",
)
# Each side of an adversarial pair rises when the other learns.
_ADVERSARY = "(gan|adv|adversarial|gen|generator|disc|discriminator)"
is_adversarial_loss = Tags(f"_({_ADVERSARY}|g|d)_loss_", f"_loss(es)?_{_ADVERSARY}_", "_loss(es)?_[gd]_$")

# The rest holds only in reinforcement learning.
is_value_loss = Tags("_(value|values|vf|v|critic|td|q|qf|c)(_function)?_loss_", "_loss(es)?_(value|vf|v|critic|td|q)_")
# Penalties, and statistics that are filed among the losses.
is_policy_statistic = Tags(
    "_(kl|alpha|temperature|bounds|a)_",
    "_(clip|clipfrac|explained_variance|values|learning_rate|noise_std)_",
)
_is_reward = Tags(
    "_rew(ards?)?_",
    "_(episod(e|ic)|ep|eval|mean|avg|average)_ret(urn)?s?_",
    "_(critic|objective)_scores?_",  # verl, TRL
)
_is_other_than_mean_reward = Tags(
    # Preference tuning and reward models log rewards too, but their losses are ordinary ones.
    "_(chosen|rejected?|margins?|accuracies|acc|loss|losses|model)_",
    "_rewards?_(accuracy|diff)_$",
    "_(std|var|min|max|non_score|kl|coef|scale)_",
)


def is_reward(tag: str) -> bool:
    return _is_reward(tag) and not _is_other_than_mean_reward(tag)

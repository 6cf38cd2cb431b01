"""JaxMARL's steps per second under random available actions, with resets, wholly inside jit."""

import sys

import jax
import jaxmarl
from jaxmarl.environments.smax import map_name_to_scenario

from benchmarks.timing import seconds_per_call

STEPS = 25


def steps_per_second(task: str, num_envs: int) -> float:
    if task == "spread":
        env = jaxmarl.make("MPE_simple_spread_v3")
    else:
        env = jaxmarl.make("HeuristicEnemySMAX", scenario=map_name_to_scenario(task))

    def step_one(key, state):
        step_key, *keys = jax.random.split(key, env.num_agents + 1)
        agents = list(zip(env.agents, keys, strict=True))
        if task == "spread":
            actions = {agent: env.action_space(agent).sample(key) for agent, key in agents}
        else:
            masks = env.get_avail_actions(state)
            actions = {
                agent: jax.random.categorical(key, jax.numpy.log(masks[agent]))
                for agent, key in agents
            }
        return env.step(step_key, state, actions)[:3]

    @jax.jit
    def play(state, key):
        def step_all(state, key):
            obs, state, rewards = jax.vmap(step_one)(jax.random.split(key, num_envs), state)
            # Reduced, so that the compiler can neither drop them nor spend time stacking them.
            return state, sum(leaf.sum() for leaf in jax.tree.leaves((obs, rewards)))

        return jax.lax.scan(step_all, state, jax.random.split(key, STEPS))

    key = jax.random.PRNGKey(0)
    _, state = jax.vmap(env.reset)(jax.random.split(key, num_envs))
    # The first call settles the state's dtypes, so that none of the timed ones compiles.
    state, _ = play(state, key)

    def work():
        nonlocal state
        state, _ = jax.block_until_ready(play(state, key))

    return STEPS * num_envs / seconds_per_call(work, budget=3)


if __name__ == "__main__":
    task, num_envs, device = sys.argv[1:]
    # Without that device this fails, where JAX would quietly take another.
    jax.config.update("jax_platforms", device.partition(":")[0])
    print(steps_per_second(task, int(num_envs)))

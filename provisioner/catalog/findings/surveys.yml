---
title: Saved surveys
entries:
  survey-not-saved:
    cause: The folder of `--save-survey` could not be written to, or its disk is full.
    action: Leaves the node `failed`, and untouched.
    fix: Make room or name another folder, and plan again.
  survey-missing:
    cause: >-
      The folder of `--from-survey` has no file for the node: it is new in the inventory, has
      another name there now, or could not be reached when the surveys were saved.
    action: Leaves the node `unreachable`. `provision bundle` stops.
    fix: Save its survey into the same folder, or leave it out with `--limit`.
  survey-lacks-engine:
    cause: >-
      `provision_engine` has changed since the survey was saved, which did not look at the engine
      that is now wanted.
    action: Blocks the node's plan. `provision bundle` stops.
    fix: Save the survey again with the current settings.
  plan-not-rehearsed:
    cause: >-
      The plan needs packages, and the saved survey has no dry run for them: the settings or the
      release have changed since, or it was saved with `--bundle`.
    action: Shows the changes without versions, and warns.
    fix: Plan against the live node, or save its survey again with the current settings.

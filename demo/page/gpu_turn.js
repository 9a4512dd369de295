/** Two activities at once would slow each other, so starting one stops the other. */
let current;

/** The activity must end when the controller aborts, and abort it when it ends. `name` is what others call it, such as 'the race'. */
export function takeGpuTurn(name) {
  const turn = Object.assign(new AbortController(), {name});
  if (current !== undefined && !current.signal.aborted) current.stoppedFor = name;
  current?.abort();
  return current = turn;
}

/** The turn of the activity that is running, if one is. */
export function runningTurn() {
  return current?.signal.aborted ? undefined : current;
}

/** The start of a sentence about an activity that did not finish. */
export function stoppedWords({stoppedFor}) {
  return stoppedFor === undefined ? 'Stopped' : `Stopped for ${stoppedFor}`;
}

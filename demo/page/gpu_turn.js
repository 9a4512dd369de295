/** Two activities at once would slow each other, so starting one stops the other. */
let current;

/** The activity must end when the controller aborts. */
export function takeGpuTurn() {
  current?.abort();
  current = new AbortController();
  return current;
}

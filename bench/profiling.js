/** Marks the parts of a row that are timed, for `--profile` and for the benchmark page. */
let around = (_, work) => work();

/** `wrapper(part, work)` runs each part from now on. */
export function wrapParts(wrapper) {
  around = wrapper;
}

/** The driver gets each profile from the inspector. */
export function enableProfiles(rowId) {
  wrapParts(async (part, work) => {
    const title = `${rowId} ${part}`;
    console.profile(title);
    try {
      return await work();
    } finally {
      console.profileEnd(title);
    }
  });
}

export const profiled = async (part, work) => around(part, work);

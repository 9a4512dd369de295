/** Marks the parts of a row that `--profile` records. The driver gets each profile from the inspector. */
let rowId;

export function enableProfiles(id) {
  rowId = id;
}

export async function profiled(part, work) {
  if (rowId === undefined) return work();
  const title = `${rowId} ${part}`;
  console.profile(title);
  try {
    return await work();
  } finally {
    console.profileEnd(title);
  }
}

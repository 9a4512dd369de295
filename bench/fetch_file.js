/** A browser says only "Failed to fetch", and takes an error page for the file. */
const unreachable = (url, error) =>
  new Error(`${url} could not be downloaded (${error.message}). Check the connection, and try again.`, {cause: error});

/** As `fetch`, with an error that names the address. */
export function fetchNamed(url, options) {
  return fetch(url, options).catch(error => Promise.reject(unreachable(url, error)));
}

/** Gives a response whose whole body has arrived. */
export async function fetchFile(url, options) {
  const response = await fetchNamed(url, options);
  if (!response.ok) throw new Error(`${url} could not be downloaded: the server answered ${response.status}.`);
  return new Response(await response.blob().catch(error => Promise.reject(unreachable(url, error))));
}

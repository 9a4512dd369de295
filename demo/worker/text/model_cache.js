/** Some damage shows only when a file is used, and by then transformers.js has cached it. */

/** Drops the model's JSON files and `weightFiles`. Those of its other weights stay. */
export async function dropFromCache({cacheKey}, {hub, model}, weightFiles) {
  const folder = `${hub}${model}/resolve/main/`;
  const cache = await caches.open(cacheKey);
  const isSuspect = ({url}) => url.startsWith(folder) && (url.endsWith('.json') || weightFiles.has(url.slice(folder.length)));
  await Promise.all((await cache.keys()).filter(isSuspect).map(request => cache.delete(request)));
}

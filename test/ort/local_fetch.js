/** The test's site stands in for Hugging Face, and no other host is asked. */
const HUB = /^https:\/\/huggingface\.co\/(.+?)\/resolve\/main\//;
export const fetched = [];

const fetchFromSite = fetch;
globalThis.fetch = (address, options) => {
  const url = new URL(String(address).replace(HUB, '/models/$1/'), location);
  fetched.push(url.pathname);
  const isLocal = url.origin === location.origin || url.protocol === 'data:';
  return isLocal ? fetchFromSite(url, options) : Promise.reject(new Error(`${url} is not on the test's site`));
};

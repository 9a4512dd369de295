/** Like `work`, but rejects with `message` if that takes longer than `limitMs`. */
export function within(limitMs, work, message) {
  let timer;
  const late = new Promise((_, reject) => timer = setTimeout(() => reject(new Error(message)), limitMs));
  return Promise.race([work, late]).finally(() => clearTimeout(timer));
}

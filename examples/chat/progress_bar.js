/** A line on stderr that shows how much of a download has come. */
const WIDTH = 30;

export function progressBar(label) {
  const {stderr} = process;
  let shown = null;
  return {
    show(loaded, total) {
      const share = total > 0 ? Math.min(loaded / total, 1) : 0;
      // A log gets a line for each tenth.
      const step = Math.floor(share * (stderr.isTTY ? 100 : 10));
      if (step === shown) return;
      shown = step;
      const bar = '#'.repeat(Math.floor(share * WIDTH)).padEnd(WIDTH);
      const line = `[${bar}] ${Math.floor(share * 100)}% of ${(total / 1e6).toFixed(1)} MB`;
      stderr.write(stderr.isTTY ? `\r${line}\x1b[K` : `${label} ${line}\n`);
    },
    end() {
      if (stderr.isTTY && shown !== null) stderr.write('\n');
    },
  };
}

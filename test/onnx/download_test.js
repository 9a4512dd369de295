/** Downloads from a server that drops its connections. */
import {createServer} from 'node:http';
import {Download} from '../../src/onnx/file/download';
import {WeightStream} from '../../src/onnx/file/weight_stream';

const FILE = Uint8Array.from({length: 1000}, (_, i) => i % 251);
const NEWER = FILE.map(byte => byte + 1);

function fetchWhole(url, onBytes) {
  return new WeightStream().read(new Download(url, onBytes), async cursor => {
    const bytes = [];
    for (let piece; (piece = await cursor.next(Infinity)).length > 0;) bytes.push(...piece);
    return Uint8Array.from(bytes);
  });
}

describe('a download', () => {
  let url, ranges, answers, dropWhenRead;
  /** Each request gets the next of `answers`, and the last one repeats. */
  const server = createServer(({headers: {range}}, response) => {
    const {file = FILE, resumes = true, most = Infinity, status, hidesRange, shift = 0} = answers[ranges.length] ?? answers.at(-1);
    ranges.push(range);
    if (most === 0) return response.destroy();
    if (status !== undefined) return response.writeHead(status).end();
    const first = resumes && range !== undefined ? parseInt(range.slice('bytes='.length)) + shift : 0;
    const place = first > 0 && !hidesRange && {'content-range': `bytes ${first}-${file.length - 1}/${file.length}`};
    response.writeHead(first > 0 ? 206 : 200, {'content-length': file.length - first, 'etag': `"${file[0]}"`, ...place});
    if (first + most >= file.length) return response.end(file.subarray(first));
    response.write(file.subarray(first, first + most));
    dropWhenRead = loaded => loaded === first + most && response.destroy();
  });

  function download(...given) {
    [answers, ranges, dropWhenRead] = [given, [], null];
    return fetchWhole(url, loaded => dropWhenRead?.(loaded));
  }

  beforeAll(async () => {
    await new Promise(resolve => server.listen(0, '127.0.0.1', resolve));
    url = new URL(`http://127.0.0.1:${server.address().port}/w.bin`);
  });

  afterAll(() => {
    server.close();
    server.closeAllConnections();
  });

  it('resumes for as long as it gets further', async () => {
    for (const hidesRange of [false, true]) {
      expect(await download({most: 150, hidesRange})).toEqual(FILE);
      expect(ranges).toEqual([undefined, ...[150, 300, 450, 600, 750, 900].map(first => `bytes=${first}-`)]);
    }
  });

  it('outlasts a drop before any answer, and a busy server', async () => {
    expect(await download({most: 0}, {most: 300}, {status: 503}, {})).toEqual(FILE);
    expect(ranges).toEqual([undefined, undefined, 'bytes=300-', 'bytes=300-']);
  });

  it('starts again where the server has no ranges, gives another one, or has a new file', async () => {
    expect(await download({most: 300}, {resumes: false})).toEqual(FILE);
    expect(await download({most: 300}, {status: 416}, {})).toEqual(FILE);
    for (const hidesRange of [false, true]) expect(await download({most: 300}, {shift: -10, hidesRange})).toEqual(FILE);
    expect(await download({most: 300}, {file: NEWER})).toEqual(NEWER);
  });

  it('names the URL and the bytes that came when it gives up', async () => {
    await expectAsync(download({most: 300, resumes: false}))
        .toBeRejectedWithError(new RegExp(`^the download of ${url} failed after 300 of 1000 bytes: terminated`));
    expect(ranges.length).toBe(4);
  });

  it('asks only once for a file that is refused, or if its listener throws', async () => {
    await expectAsync(download({status: 404})).toBeRejectedWithError(/answered 404/);
    expect(ranges.length).toBe(1);
    [answers, ranges] = [[{}], []];
    await expectAsync(fetchWhole(url, () => {
      throw new Error('stop');
    })).toBeRejectedWithError('stop');
    expect(ranges.length).toBe(1);
  });
});

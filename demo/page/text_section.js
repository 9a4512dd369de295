/** A language model answers on each engine in turn. */
import {hasWebGpu, softwareWarning} from './adapter.js';
import {byId, element, showError} from './dom.js';
import {shortened} from './format.js';
import {stoppedWords, takeGpuTurn} from './gpu_turn.js';
import {keep, kept} from './kept.js';
import {answerViews, comparison, TEXT_ENGINES} from './text_view.js';
import {inNewWorker} from './workers.js';

const KEPT_AS = 'text';
const FIELDS = {prompt: 'text-prompt', model: 'text-model', dtype: 'text-dtype', mostTokens: 'text-length'};
const MODEL_NAME = /^\w[\w.-]*\/\w[\w.-]*$/;

function readQuestion() {
  const hub = new URL(document.querySelector('meta[name=model-hub]').content, location).href;
  // The address of the model's page will do too.
  const model = byId('text-model').value.trim().replace(hub, '').replace(/\/$/, '');
  if (!MODEL_NAME.test(model)) throw new Error(`A model’s name is like ${byId('text-model').defaultValue}, and "${model}" is not.`);
  const prompt = byId('text-prompt').value.trim();
  if (prompt === '') throw new Error('Write a question first.');
  return {hub, model, prompt, dtype: byId('text-dtype').value, mostTokens: Number(byId('text-length').value)};
}

/** Fills in an answer for each engine. `onNews(key)` comes whenever one has changed. */
async function askEach(question, answers, onNews, signal) {
  const all = Object.values(answers);
  for (const engine of TEXT_ENGINES) {
    const {key} = engine;
    const note = fields => {
      Object.assign(answers[key], fields);
      onNews(key);
    };
    if (all.some(({isHubAtFault}) => isHubAtFault)) {
      note({stage: 'skipped'});
      continue;
    }
    note({stage: 'starting'});
    try {
      const isLastChance = engine === TEXT_ENGINES.at(-1) && !all.some(({stage}) => stage === 'finished');
      await inNewWorker('text.answer', {...question, engine: key, isLastChance}, signal, note);
      note({stage: 'finished'});
    } catch (error) {
      note(signal.aborted ? {stage: 'stopped'} : {stage: 'failed', failure: error.message});
    }
  }
}

/** The form may be changed later, so the answers have their own question above them. */
function showAnswers(question, answers) {
  byId('text-asked').replaceChildren('Answers to ', element('q', {}, shortened(question.prompt)));
  const draw = answerViews(byId('text-answers'));
  for (const {key} of TEXT_ENGINES) draw(key, answers[key]);
  return draw;
}

async function ask(question, turn, adapter) {
  const answers = Object.fromEntries(TEXT_ENGINES.map(({key}) => [key, {stage: 'waiting', text: ''}]));
  const draw = showAnswers(question, answers);
  const statusOf = outcome =>
    [`${question.model}, ${question.dtype}.`, outcome, softwareWarning({...adapter, webgl: null})].filter(Boolean).join(' ');
  byId('text-status').textContent = '';
  byId('text-toggle').scrollIntoView({block: 'start'});
  await askEach(question, answers, key => {
    draw(key, answers[key]);
    // Not at each token, which is timed.
    if (answers[key].stage === 'starting') keep(KEPT_AS, {question, answers, status: statusOf('Stopped.')});
  }, turn.signal);
  const status = byId('text-status').textContent = statusOf(turn.signal.aborted ? `${stoppedWords(turn)}.` : comparison(answers));
  keep(KEPT_AS, {question, answers, status});
}

function showKeptAnswers() {
  const {question, answers, status} = kept(KEPT_AS) ?? {};
  if (question === undefined) return;
  for (const [name, id] of Object.entries(FIELDS)) byId(id).value = question[name];
  for (const answer of Object.values(answers)) if (['waiting', 'starting'].includes(answer.stage)) answer.stage = 'stopped';
  showAnswers(question, answers);
  byId('text-status').textContent = status;
}

export function setUpText(adapter) {
  const button = byId('text-toggle');
  const label = button.textContent;
  let turn;
  button.disabled = !hasWebGpu(adapter);
  byId('text-dtype').querySelector('[value=q4f16]').disabled = !adapter.features?.includes('shader-f16');
  if (!hasWebGpu(adapter)) byId('text-status').textContent = 'Both engines need WebGPU.';
  // Enter in a field never stops an answer, and a field that has since become invalid never keeps Stop from working.
  button.onclick = event => {
    if (turn === undefined) return;
    event.preventDefault();
    if (document.activeElement === button || event.detail > 0) turn.abort();
  };
  byId('text-form').onsubmit = async event => {
    event.preventDefault();
    byId('text-error').textContent = '';
    try {
      const question = readQuestion();
      button.textContent = 'Stop';
      await ask(question, turn = takeGpuTurn('the language model'), adapter);
    } catch (error) {
      showError(byId('text-error'), error.message);
    }
    turn?.abort();
    turn = undefined;
    button.textContent = label;
  };
  showKeptAnswers();
}

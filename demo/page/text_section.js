/** A language model answers on each engine in turn. */
import {hasWebGpu, softwareWarning} from './adapter.js';
import {byId, showError} from './dom.js';
import {stoppedWords, takeGpuTurn} from './gpu_turn.js';
import {keep, kept} from './kept.js';
import {answerViews, comparison, TEXT_ENGINES} from './text_view.js';
import {inNewWorker} from './workers.js';

const KEPT_AS = 'text';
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

/** Fills in an answer for each engine, and draws it whenever the worker has news of it. */
async function askEach(question, answers, draw, signal) {
  for (const {key} of TEXT_ENGINES) {
    const note = fields => draw(key, Object.assign(answers[key], fields));
    note({stage: 'starting'});
    try {
      await inNewWorker('text.answer', {...question, engine: key}, signal, note);
      note({stage: 'finished'});
    } catch (error) {
      note(signal.aborted ? {stage: 'stopped'} : {stage: 'failed', failure: error.message});
    }
  }
}

function showAnswers(answers) {
  const draw = answerViews(byId('text-answers'));
  for (const {key} of TEXT_ENGINES) draw(key, answers[key]);
  return draw;
}

async function ask(question, turn, adapter) {
  const answers = Object.fromEntries(TEXT_ENGINES.map(({key}) => [key, {stage: 'waiting', text: ''}]));
  const draw = showAnswers(answers);
  byId('text-status').textContent = '';
  byId('text-toggle').scrollIntoView({block: 'start'});
  await askEach(question, answers, draw, turn.signal);
  const outcome = turn.signal.aborted ? `${stoppedWords(turn)}.` : comparison(answers);
  const status = [`${question.model}, ${question.dtype}.`, outcome, softwareWarning({...adapter, webgl: null})].filter(Boolean).join(' ');
  byId('text-status').textContent = status;
  keep(KEPT_AS, {answers, status});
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
  const earlier = kept(KEPT_AS);
  if (earlier === undefined) return;
  showAnswers(earlier.answers);
  byId('text-status').textContent = earlier.status;
}

/** Copies the text of the node `report`, and says in the node `status` how that went. */
export async function copyReport(report, status) {
  getSelection().selectAllChildren(report);
  try {
    await navigator.clipboard.writeText(report.textContent);
    status.textContent = 'Copied.';
  } catch {
    status.textContent = 'The browser refused. The report is selected, so copy it yourself.';
  }
}

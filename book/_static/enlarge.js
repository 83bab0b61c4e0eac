// A click on a figure, or Enter, shows it large enough to read; another closes it.
document.addEventListener("DOMContentLoaded", () => {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.className = "enlarged";
  dialog.onclick = () => dialog.close();
  for (const picture of document.querySelectorAll("article img")) {
    picture.tabIndex = 0;
    picture.onkeydown = (event) => event.key === "Enter" && picture.click();
    picture.onclick = () => {
      const { src, alt, naturalWidth } = picture;
      const width = Math.min(Math.max(naturalWidth, 0.9 * innerWidth), 1.6 * naturalWidth);
      dialog.replaceChildren(Object.assign(new Image(width), { src, alt }));
      dialog.showModal();
    };
  }
});

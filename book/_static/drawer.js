// On a phone the contents open in a drawer, which would stay over the section that was tapped.
document.addEventListener("click", (event) => {
  event.target.closest("dialog a[href]")?.closest("dialog").close();
});

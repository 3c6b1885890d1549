<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>org.latencygui.latencygui</id>
  <metadata_license>CC0-1.0</metadata_license>
  <name>latencygui</name>
  <summary>See how long a PyTorch model really takes</summary>
  <description>
    <p>
      GPU work is queued, so a clock around a call of a model times the queueing. latencygui opens
      a checkpoint, plots every call live, and shows the true cost beside what a stopwatch reads,
      with the reason for any gap.
    </p>
    <p>
      It also splits time and memory by layer, times a cold start, compares models, tries
      speed-ups, and checks the stopwatches of a script.
    </p>
  </description>
  <launchable type="desktop-id">org.latencygui.latencygui.desktop</launchable>
  <provides>
    <binary>latencygui</binary>
    <mediatype>application/x-latencygui-recording</mediatype>
  </provides>
  <content_rating type="oars-1.1"/>
</component>

<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-latencygui-recording">
    <comment>latencygui recording</comment>
    <sub-class-of type="application/vnd.sqlite3"/>
    <icon name="org.latencygui.latencygui"/>
    <glob pattern="*.latency"/>
    <!-- SQLite's header with our application id; above SQLite's own priority of 50. -->
    <magic priority="70">
      <match type="string" offset="0" value="SQLite format 3">
        <match type="string" offset="68" value="LTCY"/>
      </match>
    </magic>
  </mime-type>
</mime-info>
